<?xml version="1.0"?>
<!-- `slotwise submit shot.xml` writes film.txt in the current folder. -->
<spec>
  <show>demo</show>
  <shot>wave</shot>
  <user>artist</user>
  <job name="preview">
    <layers>
      <layer name="render" type="Render">
        <cmd>printf "%$((#IFRAME# * #IFRAME#))s\n" o &gt; #ZFRAME#.raw</cmd>
        <range>1-8</range>
        <chunk>1</chunk>
        <cores>100</cores>
        <timeout>5</timeout>
      </layer>
      <layer name="comp" type="Render">
        <cmd><![CDATA[for n in $(seq -f %04g #FRAME_START# #FRAME_END#); do tr ' ' . < $n.raw > $n.comp; done]]></cmd>
        <range>1-8</range>
        <chunk>4</chunk>
        <timeout>5</timeout>
      </layer>
      <layer name="publish" type="Post">
        <cmd>cat *.comp &gt; film.txt</cmd>
        <range>1</range>
        <chunk>1</chunk>
        <timeout>5</timeout>
      </layer>
    </layers>
  </job>
  <depends>
    <depend type="FRAME_BY_FRAME">
      <depjob>preview</depjob>
      <deplayer>comp</deplayer>
      <onjob>preview</onjob>
      <onlayer>render</onlayer>
    </depend>
  </depends>
</spec>
